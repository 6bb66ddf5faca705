from tests.live.condor_ce import OnAComputeElement


class TestArc6(OnAComputeElement):
    arc = "6"
