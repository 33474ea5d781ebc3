"""Segmenters, each giving logits and the features F."""
