package raftstore

// MaxVoters is the length of the longest Config.Voters: one bit of seats for each.
const MaxVoters = 16
