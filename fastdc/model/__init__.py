"""What a fit leaves: prediction, scores and the model file."""
