"""What is sold: each category has six attributes, which suit any of its twelve products."""

_CATALOGUE = {
    "footwear": (
        "leather, waterproof, wide fit, vegan, lightweight, black",
        "running shoes, hiking boots, sandals, loafers, slippers, tennis shoes, ankle boots, "
        "clogs, work boots, ballet flats, golf shoes, sneakers",
    ),
    "jewellery": (
        "gold, silver, vintage, engraved, titanium, handmade",
        "watches, rings, necklaces, bracelets, earrings, cufflinks, pendants, brooches, "
        "wedding bands, anklets, lockets, pocket watches",
    ),
    "computers": (
        "gaming, wireless, refurbished, compact, business, quiet",
        "laptops, monitors, keyboards, printers, routers, tablets, webcams, desktops, "
        "scanners, hard drives, projectors, docking stations",
    ),
    "travel": (
        "family, last minute, summer, all inclusive, weekend, winter",
        "flights, hotels, cruises, ski trips, beach resorts, city breaks, safaris, villas, "
        "rail passes, walking tours, hostels, spa retreats",
    ),
    "furniture": (
        "oak, modern, folding, rustic, white, small",
        "sofas, dining tables, beds, wardrobes, desks, bookcases, armchairs, coffee tables, "
        "bar stools, dressers, benches, office chairs",
    ),
    "insurance": (
        "annual, monthly, short term, senior, student, comprehensive",
        "car insurance, home insurance, life insurance, pet insurance, dental plans, health plans, "
        "travel insurance, renters insurance, breakdown cover, boat insurance, gadget cover, income cover",
    ),
    "kitchen": (
        "stainless steel, electric, large, mini, professional, copper",
        "kettles, blenders, coffee makers, toasters, frying pans, slow cookers, juicers, "
        "mixers, rice cookers, woks, waffle irons, pepper mills",
    ),
    "garden": (
        "cordless, heavy duty, solar, wooden, green, portable",
        "lawn mowers, hedge trimmers, sheds, greenhouses, planters, hoses, leaf blowers, "
        "barbecues, gazebos, compost bins, fountains, wheelbarrows",
    ),
    "clothing": (
        "wool, cotton, slim fit, linen, tall, navy",
        "jackets, dresses, jeans, shirts, sweaters, suits, coats, skirts, scarves, pyjamas, hoodies, socks",
    ),
    "fitness": (
        "home, adjustable, beginner, folding, commercial, smart",
        "treadmills, dumbbells, exercise bikes, yoga mats, rowing machines, kettlebells, "
        "weight benches, punch bags, jump ropes, cross trainers, pull up bars, foam rollers",
    ),
    "pets": (
        "washable, natural, large, indoor, durable, personalised",
        "dog beds, cat trees, dog collars, fish tanks, bird cages, chew toys, litter trays, "
        "rabbit hutches, pet carriers, dog coats, feeding bowls, hamster wheels",
    ),
    "cars": (
        "performance, universal, truck, genuine, winter, heavy duty",
        "tyres, brake pads, car batteries, roof racks, dash cams, seat covers, wiper blades, "
        "alloy wheels, headlights, floor mats, tow bars, engine oil",
    ),
    "courses": (
        "evening, part time, accredited, intensive, beginner, advanced",
        "spanish lessons, coding bootcamps, piano lessons, driving lessons, cooking classes, "
        "maths tutors, nursing degrees, design courses, dance classes, french lessons, law degrees, "
        "first aid courses",
    ),
    "audio": (
        "bluetooth, studio, portable, wired, compact, retro",
        "headphones, speakers, soundbars, turntables, microphones, earbuds, amplifiers, "
        "radios, subwoofers, mixing desks, receivers, voice recorders",
    ),
    "beauty": (
        "organic, unscented, vegan, travel size, gentle, herbal",
        "face cream, shampoo, lipstick, sunscreen, mascara, body lotion, hair dye, "
        "nail polish, beard oil, soap, eye serum, deodorant",
    ),
    "baby": (
        "newborn, twin, lightweight, convertible, padded, grey",
        "strollers, cribs, car seats, high chairs, baby carriers, play mats, changing bags, "
        "bouncers, bassinets, playpens, bibs, swaddles",
    ),
    "camping": (
        "ultralight, four season, waterproof, family, insulated, packable",
        "tents, sleeping bags, backpacks, camp stoves, hammocks, coolers, lanterns, "
        "air beds, camp chairs, tarps, flasks, trekking poles",
    ),
    "trades": (
        "emergency, licensed, local, same day, commercial, insured",
        "plumbers, electricians, roofers, locksmiths, movers, cleaners, painters, "
        "carpenters, pest control, boiler repair, glaziers, tree surgeons",
    ),
    "banking": (
        "fixed rate, no fee, joint, business, instant, flexible",
        "mortgages, credit cards, personal loans, savings accounts, car loans, pensions, "
        "checking accounts, money transfers, bonds, overdrafts, index funds, student loans",
    ),
    "gifts": (
        "birthday, wedding, christmas, personalised, anniversary, corporate",
        "flowers, chocolates, hampers, candles, photo books, greeting cards, balloons, "
        "cakes, mugs, gift boxes, picture frames, teddy bears",
    ),
    "tools": (
        "cordless, brushless, industrial, compact, precision, pneumatic",
        "drills, circular saws, sanders, nail guns, grinders, screwdrivers, wrenches, "
        "jigsaws, pressure washers, lathes, planers, paint sprayers",
    ),
    "software": (
        "cloud, enterprise, secure, small business, managed, simple",
        "accounting software, antivirus, web hosting, payroll software, password managers, backup tools, "
        "video editors, site builders, help desks, email marketing, invoicing apps, vpn services",
    ),
    "instruments": (
        "acoustic, electric, student, left handed, vintage, handmade",
        "guitars, violins, pianos, drum kits, ukuleles, cellos, banjos, flutes, "
        "saxophones, harps, mandolins, trumpets",
    ),
    "cycling": (
        "carbon, kids, commuter, racing, reflective, aluminium",
        "road bikes, mountain bikes, helmets, bike locks, saddles, pedals, panniers, "
        "bike lights, scooters, bike pumps, mudguards, handlebars",
    ),
}

CATEGORIES = list(_CATALOGUE)
ATTRIBUTES = [["", *attributes.split(", ")] for attributes, _ in _CATALOGUE.values()]
PRODUCTS = [product for _, products in _CATALOGUE.values() for product in products.split(", ")]
PRODUCTS_PER_CATEGORY = len(PRODUCTS) // len(CATEGORIES)
