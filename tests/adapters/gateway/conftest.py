import pytest


@pytest.fixture(autouse=True, scope="package")
def no_logins_of_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCP_SANSIO_CREDENTIALS", str(tmp_path_factory.mktemp("logins") / "credentials.json"))
        yield
