import type { VNode } from 'preact';
import type { LimitsOverride } from '../../../index';
import { limitsInWords, overrideOf, rateInWords } from '../../limits';
import type { Queries } from '../../protocol';
import { post } from '../client';
import { ask, askFor } from './dialog';
import type { Work } from './notice';

export type Throttle = Queries['throttles'][number];

const subjectOf = (name: string, group?: string): string => (group === undefined ? name : `${group} in ${name}`);

function Fields(props: { names: [string, string]; of?: string; current?: LimitsOverride<number> }): VNode {
  const { names, of = '', current: { concurrency, rate } = {} } = props;
  return (
    <div class="fields">
      <label>
        At a time{of}
        <input
          name={names[0]}
          defaultValue={concurrency === null ? 'none' : String(concurrency ?? '')}
          autocomplete="off"
        />
      </label>
      <label>
        Rate{of}, such as 10/s
        <input name={names[1]} defaultValue={rate === null ? 'none' : rate && rateInWords(rate)} autocomplete="off" />
      </label>
    </div>
  );
}

/** Asks for an override of the whole throttle, or of one group. If `group` is null, the operator types its name. */
export function override(throttle: Throttle, group?: string | null): ReturnType<Work> {
  const { name, definitions, limits } = throttle;
  const current = group === null ? undefined : overrideOf(throttle, group);
  const isWhole = group === undefined;
  const usual = isWhole ? definitions[0]?.limits : (limits.perGroup ?? {});
  const question = {
    title: `Override the limits of ${subjectOf(name, group === null ? 'a group' : group)}?`,
    text: 'It holds for all workers until it is reset, in place of any earlier override. An empty field keeps the usual limit, and “none” lifts it.',
    facts: { 'Usual limits': usual && limitsInWords(usual) },
    fields: (
      <>
        {group === null && (
          <label>
            Group
            <input name="group" required pattern=".*\S.*" autocomplete="off" />
          </label>
        )}
        <Fields names={['concurrency', 'rate']} current={current} />
        {isWhole && (
          <Fields names={['perGroupConcurrency', 'perGroupRate']} of=" for each group" current={current?.perGroup} />
        )}
      </>
    ),
    verb: 'Yes, override',
  };
  return askFor(question, async (values) => {
    const chosen = group === null ? values.group!.trim() : group;
    await post('setThrottle', { ...values, name, group: chosen });
    return `Overrode the limits of ${subjectOf(name, chosen)}.`;
  });
}

export async function reset(throttle: Throttle, group?: string): ReturnType<Work> {
  const { name, groupOverrides } = throttle;
  const subject = subjectOf(name, group);
  const current = overrideOf(throttle, group);
  const kept = group === undefined && groupOverrides.length > 0 ? ' The overrides of single groups stay.' : '';
  const text = `Its usual limits hold again, and any hold on it ends.${kept}`;
  const facts = { Override: current ? limitsInWords(current) : 'None' };
  if (!(await ask({ title: `Reset ${subject}?`, text, facts, verb: 'Yes, reset' }))) return undefined;
  return (await post('resetThrottle', { name, group })) ? `Reset ${subject}.` : `${subject} had no override or hold.`;
}
