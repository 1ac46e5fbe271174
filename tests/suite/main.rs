//! Every test that uses mrsql from outside, in one binary so that it links once.
