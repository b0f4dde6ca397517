"""What a bone age means for a child: the atlas standard, the SD score and the adult height."""
