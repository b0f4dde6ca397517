"""The YOLO network that finds the Hand, Carpal and Phalanx regions."""
