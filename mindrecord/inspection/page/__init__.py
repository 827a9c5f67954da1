"""The page of ``mindrecord view``. The entry point is ``building.render_page``.

``classes`` counts each split, ``sampling`` and ``findings`` choose rows, and ``cards`` turns each
into plain data, with the help of ``masks`` and ``sounds``. ``budget`` fits the cards into the
page's size. ``page.js`` draws that data in the browser.

It may import the rest of ``inspection``, and all below.
"""
