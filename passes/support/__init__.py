"""Building, editing and describing IR: what every pass needs and none owns."""
