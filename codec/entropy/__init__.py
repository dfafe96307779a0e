"""Range coding of integer symbols under frequency tables."""
