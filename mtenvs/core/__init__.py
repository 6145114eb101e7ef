"""What every problem shares: the state of play, the rules of rounds and turns, and pictures."""
