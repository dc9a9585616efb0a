import pytest
from harness.browsing import DESKTOP, PHONE, chromium, tab


# Not for the session: its event loop would be in the way of other tests.
@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def desktop(browser):
    with tab(browser, **DESKTOP) as page:
        yield page


@pytest.fixture
def phone(browser):
    with tab(browser, **PHONE) as page:
        yield page


@pytest.fixture(params=["phone", "desktop"])
def page(request):
    return request.getfixturevalue(request.param)
