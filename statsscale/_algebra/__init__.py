"""The algebra, which knows neither statsmodels nor a formula engine.

design -> forms -> units -> target -> expansion
"""
