//! When and how a pod is brought to its VPA recommendation.
