"""Reads the reports of many nodes, and groups the nodes that agree."""
