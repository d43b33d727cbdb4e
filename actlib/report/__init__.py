"""Statistics, tables, figures and the HTML page: a pure function of run folders."""
