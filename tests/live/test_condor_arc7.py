from tests.live.condor_ce import OnAComputeElement


class TestArc7(OnAComputeElement):
    arc = "7"
