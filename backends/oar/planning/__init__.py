"""When the hosts, VLANs and subnets of an OAR cluster are busy, and when they are free."""
