"""The scikit-learn faces. Each pairs a closed form with its PyMC model."""
