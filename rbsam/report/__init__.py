"""The paper's studies, and the page, tables and figures that present them."""
