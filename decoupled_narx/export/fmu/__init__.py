"""A model as a Functional Mock-up Unit for co-simulation, to FMI 2.0."""
