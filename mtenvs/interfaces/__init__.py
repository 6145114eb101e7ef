"""The Gymnasium, vector and PettingZoo faces, written once for all problems."""
