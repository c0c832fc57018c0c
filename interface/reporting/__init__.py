"""A study as one page: `analysis` asks the library, `findings` and `sections` word the answers, `page` writes them."""
