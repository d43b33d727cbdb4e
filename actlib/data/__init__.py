"""Readers: MNIST, and the two TFRecord formats that `actlib prep` writes."""
