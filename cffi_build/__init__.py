"""The C sources and build script of the extension module `collector._native`."""
