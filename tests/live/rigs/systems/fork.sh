# No batch system: jobs are processes on the CE.
LRMS="lrms = fork"
QUEUES="[queue:grid]"
system_start() { :; }
