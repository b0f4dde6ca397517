"""What a bone age means for a child: the atlas standard, the SD score, the height and the adult height."""
