"""The algebra, which knows neither statsmodels nor a formula engine.

design -> forms -> units -> target -> expansion

expansion.py follows one formula through these stages. docs/architecture.md has a glossary.
"""
