"""Any dlt source, iterated without a dlt pipeline."""
