package timing

import "time"

// When something goes wrong for a whole crowd, such as a change of coordinator, all of it asks again at once. If each
// did so as soon as a lone process does, the repeats would make the answers later still, and the group would not recover.
// So these durations grow with the number of processes. They are zero for a group that is no crowd.
const (
	smallestCrowd = 50
	largestCrowd  = 1000
)

// CrowdPatience is the least time for which one of so many processes waits for an answer. It grows up to Renewal.
func (l Lease) CrowdPatience(processes int) time.Duration {
	if processes < smallestCrowd {
		return 0
	}
	return l.Renewal() / largestCrowd * time.Duration(min(processes, largestCrowd))
}

// CrowdPing is the least time between the pings of one of so many clients.
func (l Lease) CrowdPing(clients int) time.Duration { return 3 * l.CrowdPatience(clients) }

// CrowdBatch is the least time between two listings for so many clients, and between two routine views of so many
// members. Each costs time in proportion to their number, and one that waits serves more of them.
func (l Lease) CrowdBatch(processes int) time.Duration { return l.CrowdPatience(processes) / 16 }
