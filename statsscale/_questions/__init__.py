"""Questions asked of a fit: its report, hypotheses, slopes, and comparisons."""
