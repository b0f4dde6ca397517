"""The site's images and readers' ages, as a de-identified folder to train on."""
