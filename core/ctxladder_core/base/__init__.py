"""What every layer needs: errors, limits, time, strict documents and atomic writes."""
