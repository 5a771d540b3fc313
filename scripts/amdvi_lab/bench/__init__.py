# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab bench`: measurements, each as a table or as a JSON list of rows."""

# In every row, as "format". Raise it when a field changes its meaning or goes.
FORMAT = 1
