import pytest


@pytest.fixture(scope="session", autouse=True)
def plumb_on_double(plumb_binary):
    """The command with the double in place of a GPU. It is built whenever the CUDA back end is."""
    path = plumb_binary.parents[1] / "tests/plumb-double"
    if not path.is_file():
        pytest.skip("this build has no CUDA back end, or no tests")
    return path
