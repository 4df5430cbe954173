package model

import "slices"

// maxSuspects bounds the images that are left out one at a time, since each try sends all the others.
const maxSuspects = 16

const imageLeftOut = "\n[An image is left out here, because the model's server refused it.]"

// refusedImages finds out which images a server will not take. A refusal seldom
// says, so it tries one guess after another, the cheapest for the thread first.
type refusedImages struct {
	known   map[*Image]bool
	guesses [][]*Image // the first is being tried
	taken   *Entry     // the last entry of the last request that went through
}

// guess moves on after a refusal, and reports whether there is another thing to try.
func (r *refusedImages) guess(history []*Entry) bool {
	if len(r.guesses) > 0 {
		r.guesses = r.guesses[1:]
		return len(r.guesses) > 0
	}
	seen := slices.Index(history, r.taken) + 1
	old, fresh := r.sentIn(history[:seen]), r.sentIn(history[seen:])
	add := func(images []*Image) {
		if len(images) > 0 && !slices.ContainsFunc(r.guesses, func(g []*Image) bool { return slices.Equal(g, images) }) {
			r.guesses = append(r.guesses, images)
		}
	}
	add(old[:min(len(old), len(fresh))]) // there may only be too many, and the model needs the new ones most
	for _, image := range fresh[max(len(fresh)-maxSuspects, 0):] {
		add([]*Image{image})
	}
	if all := slices.Concat(old, fresh); len(all) > 0 {
		if len(old) > 0 { // after a restart all are fresh, and the latest must go last
			add(fresh)
		}
		add(all[:len(all)/2])
		add(all[:len(all)-1])
		add(all)
	}
	return len(r.guesses) > 0
}

func (r *refusedImages) sentIn(entries []*Entry) (images []*Image) {
	for _, e := range entries {
		for i := range e.Images {
			if !r.known[&e.Images[i]] {
				images = append(images, &e.Images[i])
			}
		}
	}
	return images
}

// confirm notes that a request went through, so that the guess was right.
func (r *refusedImages) confirm(history []*Entry) {
	if len(r.guesses) > 0 {
		if r.known == nil {
			r.known = map[*Image]bool{}
		}
		for _, image := range r.guesses[0] {
			r.known[image] = true
		}
	}
	if r.guesses = nil; len(history) > 0 {
		r.taken = history[len(history)-1]
	}
}

// without returns an entry with a note in place of each image that is left out.
func (r *refusedImages) without(e *Entry) *Entry {
	if len(e.Images) == 0 {
		return e
	}
	other := *e
	other.Images = nil
	for i := range e.Images {
		if image := &e.Images[i]; r.known[image] || len(r.guesses) > 0 && slices.Contains(r.guesses[0], image) {
			other.Text += imageLeftOut
		} else {
			other.Images = append(other.Images, *image)
		}
	}
	return &other
}
