//! Decides properties of small networks by linear relaxation and input splitting.
