import listing


def test_the_page_of_packages_lists_the_cases():
    assert listing.PAGE.read_text("utf-8") == listing.page(), "run `make docs`"
