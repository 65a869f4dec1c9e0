"""The plots. They draw what the reports compute."""
