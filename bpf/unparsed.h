/* Reading bytes that the parser has not taken. */
#pragma once

#define HP_UNPARSED_REACH 256

/* In host order. Zero if the four bytes are not all within the packet and the reach. */
HP_INLINE __u32 hp_read_word_at(struct xdp_md *ctx, __u32 offset)
{
	__u64 at = hp_pinned(offset);
	__u8 *word;

	if (at > HP_UNPARSED_REACH - sizeof(__u32))
		return 0;
	word = hp_packet(ctx) + at;
	return word + sizeof(__u32) > HP_CONTEXT_POINTER(ctx, data_end) ? 0 : hp_read32(word);
}
