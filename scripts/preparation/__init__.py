"""The plan, and the way from a scan's grid to the network's and back."""
