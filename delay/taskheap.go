package delay

// taskHeap orders sleeping tasks by wake time, for container/heap. Of two that wake together the
// direct one comes first, so a broker is probed before its messages go elsewhere.
type taskHeap []*task

func (h taskHeap) Len() int { return len(h) }

func (h taskHeap) Less(i, j int) bool {
	if h[i].wake == h[j].wake {
		return !h[i].elsewhere && h[j].elsewhere
	}
	return h[i].wake < h[j].wake
}

func (h taskHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index = i
	h[j].index = j
}

func (h *taskHeap) Push(x any) {
	t, _ := x.(*task)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *taskHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return t
}
