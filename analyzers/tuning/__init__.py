"""Predicting which loop optimizations suit a C program, and checking the prediction."""
