#include "image.h"

#include <stdlib.h>
#include <string.h>

struct cell {
	struct hp_card_cell written; /* with the card's word */
	struct hp_card_cell wanted;  /* with the host's */
	bool is_pending;
};

static bool is_empty(struct hp_card_cell cell)
{
	return !cell.word && !cell.child;
}

void hp_image_init(struct hp_image *image, struct hp_card_map map, struct hp_card_records *records)
{
	*image = (struct hp_image){ map, records, HP_DICT(map.key_size, sizeof(struct cell)),
				    .pending = NULL };
}

void hp_image_destroy(struct hp_image *image)
{
	hp_dict_clear(&image->cells);
	free(image->pending);
}

void hp_image_want(struct hp_image *image, const struct hp_card_key *key,
		   struct hp_card_cell wanted)
{
	struct cell *cell = hp_dict_add(&image->cells, key);

	image->wanted_count += is_empty(cell->wanted) - is_empty(wanted);
	image->has_news = true;
	cell->wanted = wanted;
	if (cell->is_pending)
		return;
	cell->is_pending = true;
	image->pending = hp_grow(image->pending, &image->pending_room, image->pending_count + 1,
				 sizeof(*key));
	image->pending[image->pending_count++] = *key;
}

void hp_image_want_only(struct hp_image *image, const struct hp_dict *cells)
{
	struct hp_card_key key = { 0 };

	hp_dict_for_each(struct cell, cell, &image->cells) {
		memcpy(&key, hp_dict_key(&image->cells, cell), image->map.key_size);
		hp_image_want(image, &key, (struct hp_card_cell){ 0 });
	}
	hp_dict_for_each(struct hp_card_cell, cell, cells) {
		memcpy(&key, hp_dict_key(cells, cell), image->map.key_size);
		hp_image_want(image, &key, *cell);
	}
}

static void settle(struct hp_image *image, struct cell *cell)
{
	cell->is_pending = false;
	if (is_empty(cell->written))
		hp_dict_remove(&image->cells, cell);
}

/* Removals go to the end, where they are taken first, so that the map never overflows. */
size_t hp_image_stale(struct hp_image *image)
{
	size_t kept = 0, writes = 0;

	if (!image->has_news)
		return image->pending_count;
	for (size_t i = 0; i < image->pending_count; i++) {
		struct hp_card_key key = image->pending[i];
		struct cell *cell = hp_dict_find(&image->cells, &key);

		if (cell->written.child == cell->wanted.child &&
		    hp_card_word_means(image->records, cell->written.word, cell->wanted.word)) {
			settle(image, cell);
		} else if (is_empty(cell->wanted)) {
			image->pending[kept++] = key;
		} else {
			image->pending[kept++] = image->pending[writes];
			image->pending[writes++] = key;
		}
	}
	image->has_news = false;
	return image->pending_count = kept;
}

static void replace(struct hp_image *image, const struct hp_card_key *key, struct cell *cell,
		    struct hp_card_cell value)
{
	if (is_empty(value))
		hp_card_map_remove(&image->map, key);
	else
		hp_card_map_write(&image->map, key, &value);
	hp_card_word_release(image->records, cell->written.word);
	cell->written = value;
}

void hp_image_withdraw(struct hp_image *image)
{
	for (size_t i = 0; i < image->pending_count; i++)
		replace(image, &image->pending[i], hp_dict_find(&image->cells, &image->pending[i]),
			(struct hp_card_cell){ HP_ASK_HOST, 0 });
}

bool hp_image_mend(struct hp_image *image)
{
	const struct hp_card_key *key;
	struct cell *cell;

	if (!image->pending_count)
		return false;
	key = &image->pending[--image->pending_count];
	cell = hp_dict_find(&image->cells, key);
	replace(image, key, cell,
		(struct hp_card_cell){ hp_card_word_take(image->records, cell->wanted.word),
				       cell->wanted.child });
	settle(image, cell);
	return true;
}
