import { MAX, NIL } from 'uuid';
import { uuidArray } from '../../lib/dialects/postgres/arrays';
import { useHarness } from '../support/harness';

const t = useHarness();
const EVERY_DIGIT = '01234567-89ab-cdef-fedc-ba9876543210';

test.each([[[]], [[EVERY_DIGIT]], [[NIL, EVERY_DIGIT.toUpperCase(), MAX, EVERY_DIGIT]]])(
  'the server reads %j as it was given',
  async (ids: string[]) => {
    const [row] = await t.dataSource.query('SELECT $1::uuid[] AS ids', [uuidArray(ids)]);

    expect(row.ids).toEqual(ids.map((id) => id.toLowerCase()));
  },
);

test.each(['', EVERY_DIGIT.slice(1), `${EVERY_DIGIT}0`, EVERY_DIGIT.replace('a', 'g'), EVERY_DIGIT.replace('a', 'ä')])(
  '%j is refused, and not taken for another id',
  (text) => {
    expect(() => uuidArray([NIL, text])).toThrow('not a UUID');
  },
);
