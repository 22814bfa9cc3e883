"""The stored forms: one module for each chapter of spec/."""
