package model

import "slices"

const (
	lostResult = "No result was recorded, because the sidecar stopped. The call may have run in part, in full or not at all: " +
		"check before you repeat it."
	lostStart = "The start of this conversation is lost."
	lostImage = "\n[An image is lost here.]"
)

// Mend makes a history that has gaps, as after a crash, one that providers accept:
// it begins with the user, and each Call is followed by exactly one Result.
// A sound history comes back equal.
func Mend(history []*Entry) []*Entry {
	var mended, open, strays []*Entry
	// settle ends the results of a reply.
	settle := func() {
		for _, call := range open {
			mended = append(mended, &Entry{Kind: Result, CallID: call.CallID, Name: call.Name, Freeform: call.Freeform, Failed: true, Text: lostResult})
		}
		mended, open, strays = append(mended, strays...), nil, nil
	}
	for i, e := range history {
		e = e.withoutLostImages()
		if e.Kind == Result {
			if at := slices.IndexFunc(open, func(call *Entry) bool { return call.CallID == e.CallID }); at >= 0 {
				mended, open = append(mended, e), slices.Delete(open, at, at+1)
			} else {
				strays = append(strays, &Entry{Kind: Context, Text: "A call of " + e.Name + " is lost here. Its result was:\n" + e.Text, Images: e.Images})
			}
			continue
		}
		if i == 0 || !e.FromModel() || !history[i-1].FromModel() {
			settle()
		}
		if len(mended) == 0 && e.FromModel() {
			mended = append(mended, &Entry{Kind: Context, Text: lostStart})
		}
		if mended = append(mended, e); e.Kind == Call {
			open = append(open, e)
		}
	}
	settle()
	return mended
}

func (e *Entry) withoutLostImages() *Entry {
	lost := func(image Image) bool { return len(image.Data) == 0 }
	if !slices.ContainsFunc(e.Images, lost) {
		return e
	}
	other := *e
	other.Text, other.Images = e.Text+lostImage, slices.DeleteFunc(slices.Clone(e.Images), lost)
	return &other
}
