"""From a hand radiograph to a bone age, or to the reason why there is none."""
