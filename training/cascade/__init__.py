"""The network that reads bone age from a hand's crops. It needs neither ultralytics nor pydicom."""
