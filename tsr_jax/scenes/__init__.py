"""Signs in street scenes and video: a detector, then a recogniser and, for video, a tracker."""
