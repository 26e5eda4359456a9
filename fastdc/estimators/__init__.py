"""scikit-learn faces and presets: validate, call the stages in order, keep the result."""
