package remoting

import "github.com/tminus-mq/tminus/codec"

// filter returns, back to back, what edit makes of each frame of a run: the frame
// itself, perhaps edited or shortened in place; a new one; or nil. So a run leaves in
// one write, and is not even copied unless a frame is dropped or replaced. It stops at a
// header that cannot be read.
func filter(run []byte, edit func(codec.Frame, codec.Head) codec.Frame) ([]byte, error) {
	kept := run[:0]
	for rest := run; len(rest) > 0; {
		at := len(run) - len(rest)
		var f codec.Frame
		f, rest = codec.NextFrame(rest)
		h, err := f.Head()
		if err != nil {
			return kept, err
		}
		f = edit(f, h)
		switch inRun := cap(kept) > 0 && &kept[:1][0] == &run[0]; {
		case inRun && len(kept) == at && len(f) > 0 && &f[0] == &run[at]:
			kept = kept[:at+len(f)]
		case inRun && len(kept)+len(f) > len(run)-len(rest): // it would overwrite frames that are yet to be read
			kept = append(append(make([]byte, 0, len(kept)+len(f)+len(rest)), kept...), f...)
		default:
			kept = append(kept, f...)
		}
	}
	return kept, nil
}
