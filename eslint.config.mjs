import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const BASE = ['contracts', 'support'];
const BELOW_FEATURES = [...BASE, 'lifecycle', 'storage', 'enqueue', 'handlers', 'worker', 'admin'];

/** The folders of lib that each one may import. The add-ons see the public API alone. */
const layers = {
  contracts: [],
  support: ['contracts'],
  drivers: BASE,
  lifecycle: BASE,
  storage: [...BASE, 'lifecycle'],
  typeorm: [...BASE, 'drivers', 'storage'],
  dialects: [...BASE, 'drivers', 'typeorm', 'lifecycle', 'storage'],
  hosting: BASE,
  enqueue: [...BASE, 'storage'],
  handlers: [...BASE, 'lifecycle', 'storage', 'enqueue'],
  worker: [...BASE, 'lifecycle', 'storage', 'hosting', 'enqueue', 'handlers'],
  tallies: [...BASE, 'lifecycle', 'storage', 'worker'],
  admin: [...BASE, 'lifecycle', 'storage', 'enqueue', 'tallies'],
  jobs: BELOW_FEATURES,
  events: BELOW_FEATURES,
  throttles: BELOW_FEATURES,
  workflows: [...BELOW_FEATURES, 'jobs'],
  messaging: [
    ...BASE,
    'drivers',
    'typeorm',
    'lifecycle',
    'storage',
    'dialects',
    'hosting',
    'enqueue',
    'handlers',
    'worker',
    'jobs',
    'events',
    'throttles',
    'workflows',
    'tallies',
    'admin',
  ],
  nestjs: [],
  testing: [],
  otel: [],
  dashboard: [],
  cli: ['dashboard'],
};

/** The folders that may import the package typeorm. Of the others, `contracts` may name its types, for the public API. */
const USERS_OF_TYPEORM = ['typeorm', 'dialects', 'messaging', 'nestjs', 'testing', 'cli'];

/** The files of a dialect that open pools, migrate or make TypeORM's errors. The rest only build and send statements. */
const DIALECT_FILES_WITH_TYPEORM = [
  'lib/dialects/{migrator,migration-target}.ts',
  'lib/dialects/*/{dialect,database,explain,migration,indexer,listener,own-pool,worker-pool,worker-failures}.ts',
];

const noTypeorm = {
  regex: '^typeorm(/|$)|^(\\.\\./)+typeorm/',
  message: 'This code must work with any database client. Use the interfaces in lib/storage/transaction.ts.',
};

const oneWayImports = Object.entries(layers).flatMap(([layer, allowed]) => {
  const others = Object.keys(layers).filter((name) => name !== layer && !allowed.includes(name));
  const isAddOn = layer !== 'messaging' && !layers.messaging.includes(layer);
  // The testing kit has one door to the inside, so that it can run the real validation and context.
  const seam = layer === 'testing' ? '(?!\\.\\./messaging/test-seam$)' : '';
  // Whatever reads a user's JSON must do so through the one safe reader.
  const exception = isAddOn ? `${seam}(?!.*/support/read-json$)` : '';
  const regex = `^${exception}(\\.\\./)+(${[...others, ...(isAddOn ? [] : ['index'])].join('|')})(/|$)`;
  const message = `lib/${layer} may import: ${[...allowed, ...(isAddOn ? ['the public API'] : [])].join(', ') || 'nothing'}.`;
  const restrict = (...more) => ({ 'no-restricted-imports': ['error', { patterns: [{ regex, message }, ...more] }] });
  const files = [`lib/${layer}/**`];
  if (layer === 'dialects') {
    return [
      { files, rules: restrict(noTypeorm) },
      { files: DIALECT_FILES_WITH_TYPEORM, rules: restrict() },
    ];
  }
  if (USERS_OF_TYPEORM.includes(layer)) return { files, rules: restrict() };
  return { files, rules: restrict({ ...noTypeorm, allowTypeImports: layer === 'contracts' }) };
});

export default defineConfig(
  { ignores: ['**/dist', '**/node_modules', 'coverage'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  { files: ['**/*.{js,cjs}'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['lib/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { project: './tsconfig.source.json' } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
    },
  },
  {
    files: ['lib/dashboard/ui/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { project: './lib/dashboard/ui/tsconfig.json' } },
  },
  oneWayImports,
);
